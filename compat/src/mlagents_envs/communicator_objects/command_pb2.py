from samesight.protocol.messages_pb2 import CommandProto as CommandProto
from samesight.protocol.messages_pb2 import QUIT as QUIT
from samesight.protocol.messages_pb2 import RESET as RESET
from samesight.protocol.messages_pb2 import STEP as STEP
