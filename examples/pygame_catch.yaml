behaviors:
  Catch:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.001
      beta: 0.01
      num_epoch: 3
    network_settings:
      hidden_units: 128
      num_layers: 1
      vis_encode_type: simple
    reward_signals:
      extrinsic: {strength: 1.0, gamma: 0.9}
    max_steps: 50000
    time_horizon: 16
    summary_freq: 10000
