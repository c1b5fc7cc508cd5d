behaviors:
  Duel:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      learning_rate: 0.005
      beta: 0.01
      num_epoch: 6
    network_settings:
      hidden_units: 128
      num_layers: 1
    reward_signals:
      extrinsic: {strength: 1.0, gamma: 0.9}
    max_steps: 40000
    time_horizon: 8
    summary_freq: 8000
    self_play:
      save_steps: 4000
      swap_steps: 1000
      team_change: 10000
      window: 10
      play_against_latest_model_ratio: 0.5
