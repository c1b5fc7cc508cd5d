"""The game's side: sensors, agents, the academy, and where decisions come from."""
