# team_player.py --game meet --agents 12
behaviors:
  Meet:
    trainer_type: poca
    hyperparameters: {batch_size: 256, buffer_size: 2048, learning_rate: 0.001, beta: 0.005, epsilon: 0.2, lambd: 0.95, num_epoch: 3, learning_rate_schedule: constant}
    network_settings: {normalize: false, hidden_units: 128, num_layers: 2}
    reward_signals:
      extrinsic: {gamma: 0.95, strength: 1.0}
    max_steps: 30000
    time_horizon: 64
    summary_freq: 3000
