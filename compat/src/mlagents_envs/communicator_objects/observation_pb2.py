from samesight.protocol.messages_pb2 import CompressionTypeProto as CompressionTypeProto
from samesight.protocol.messages_pb2 import DEFAULT as DEFAULT
from samesight.protocol.messages_pb2 import GOAL_SIGNAL as GOAL_SIGNAL
from samesight.protocol.messages_pb2 import NONE as NONE
from samesight.protocol.messages_pb2 import ObservationProto as ObservationProto
from samesight.protocol.messages_pb2 import ObservationTypeProto as ObservationTypeProto
from samesight.protocol.messages_pb2 import PNG as PNG
