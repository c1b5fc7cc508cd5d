"""The service has no messages of its own. `unity_to_external_pb2_grpc` has its two ends."""
