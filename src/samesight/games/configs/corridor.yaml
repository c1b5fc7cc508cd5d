behaviors:
  Corridor:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.002
      beta: 0.005
      num_epoch: 3
    network_settings:
      hidden_units: 64
      num_layers: 1
    reward_signals:
      extrinsic: {strength: 1.0, gamma: 0.99}
      curiosity:
        strength: 0.1
        gamma: 0.99
        learning_rate: 0.003
        network_settings: {hidden_units: 64, num_layers: 1}
    max_steps: 40000
    time_horizon: 40
    summary_freq: 8000
environment_parameters:
  length: 14
