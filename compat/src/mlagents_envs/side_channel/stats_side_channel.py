from samesight.protocol.channels import EnvironmentStats, StatsAggregationMethod, StatsSideChannel

__all__ = ["EnvironmentStats", "StatsAggregationMethod", "StatsSideChannel"]
