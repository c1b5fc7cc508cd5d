from samesight.protocol.messages_pb2 import SpaceTypeProto as SpaceTypeProto
from samesight.protocol.messages_pb2 import continuous as continuous
from samesight.protocol.messages_pb2 import discrete as discrete
