"""Only `trainers.demo_loader` and its buffer are offered. `samesight.train` replaces the trainer."""
