from samesight.protocol.messages_pb2 import AgentInfoProto as AgentInfoProto
