behaviors:
  Ball:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.002
      beta: 0.001
      num_epoch: 3
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic: {strength: 1.0, gamma: 0.95}
    max_steps: 40000
    time_horizon: 64
    summary_freq: 8000
