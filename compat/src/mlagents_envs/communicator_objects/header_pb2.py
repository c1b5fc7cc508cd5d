from samesight.protocol.messages_pb2 import HeaderProto as HeaderProto
