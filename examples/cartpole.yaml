# samesight train examples/cartpole.yaml --env gym:CartPole-v1 --run-id cartpole
# samesight play results/cartpole/CartPole-v1.onnx --env gym:CartPole-v1
behaviors:
  CartPole-v1:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.0005
      beta: 0.001
      lambd: 0.95
      num_epoch: 8
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic: {strength: 0.1, gamma: 0.99}
    max_steps: 80000
    time_horizon: 128
    summary_freq: 10000
