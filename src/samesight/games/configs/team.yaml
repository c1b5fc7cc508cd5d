behaviors:
  Team:
    trainer_type: poca
    hyperparameters:
      batch_size: 128
      buffer_size: 512
      learning_rate: 0.002
      beta: 0.005
      num_epoch: 3
    network_settings:
      hidden_units: 64
      num_layers: 1
    reward_signals:
      extrinsic: {strength: 1.0, gamma: 0.99}
    max_steps: 15000
    time_horizon: 8
    summary_freq: 3000
