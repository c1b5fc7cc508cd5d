"""The trainer's side: the gRPC server, player processes, in-process games and pools."""
