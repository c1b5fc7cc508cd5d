"""Both ends of the one gRPC call, for scripts that stand in for Unity or for the trainer."""

from typing import Any

import grpc

from samesight.protocol.handshake import EXCHANGE_METHOD, EXCHANGE_SERVICE
from samesight.protocol.messages_pb2 import UnityMessageProto

_READ, _WRITE = UnityMessageProto.FromString, UnityMessageProto.SerializeToString


class UnityToExternalProtoStub:
    def __init__(self, channel: grpc.Channel) -> None:
        self.Exchange = channel.unary_unary(EXCHANGE_METHOD, request_serializer=_WRITE, response_deserializer=_READ)


class UnityToExternalProtoServicer:
    def Exchange(self, request: UnityMessageProto, context: Any) -> UnityMessageProto:
        raise NotImplementedError("Override Exchange.")


def add_UnityToExternalProtoServicer_to_server(servicer: UnityToExternalProtoServicer, server: grpc.Server) -> None:
    handler = grpc.unary_unary_rpc_method_handler(servicer.Exchange, _READ, _WRITE)
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(EXCHANGE_SERVICE, {"Exchange": handler})])
