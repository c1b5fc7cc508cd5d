behaviors:
  Signpost:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 512
      learning_rate: 0.002
      beta: 0.005
      num_epoch: 3
    network_settings:
      hidden_units: 32
      num_layers: 2
      goal_conditioning_type: hyper
    reward_signals:
      extrinsic: {strength: 1.0, gamma: 0.99}
    max_steps: 10000
    time_horizon: 8
    summary_freq: 2000
