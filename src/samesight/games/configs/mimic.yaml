behaviors:
  Mimic:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.001
      beta: 0.001
      num_epoch: 3
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      gail:
        strength: 0.1
        gamma: 0.5
        use_actions: true
        demo_path: expert.demo
        network_settings: {hidden_units: 64, num_layers: 2}
    max_steps: 20000
    time_horizon: 10
    summary_freq: 4000
    behavioral_cloning:
      demo_path: expert.demo
      strength: 5.0
