behaviors:
  Cue:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.003
      beta: 0.005
      num_epoch: 3
    network_settings:
      hidden_units: 64
      num_layers: 1
      memory: {memory_size: 64, sequence_length: 4}
    reward_signals:
      extrinsic: {strength: 1.0, gamma: 0.99}
    max_steps: 20000
    time_horizon: 64
    summary_freq: 4000
