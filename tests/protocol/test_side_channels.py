from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight.errors import ProtocolError, SamesightError
from samesight.protocol import channels
from samesight.protocol.side_channels import (
    IncomingMessage,
    OutgoingMessage,
    SideChannelManager,
    pack_frames,
    unpack_frames,
)
from tests.protocol.damage import damaged


def test_ids_travel_in_dotnet_order():
    frame = pack_frames([(channels.ENGINE_CONFIGURATION_ID, b"x")])
    assert frame.hex() == "2c3451e97e4fea11b238784f4387d1f7" + "01000000" + "78"


@given(st.lists(st.tuples(st.uuids(), st.binary(max_size=20))))
def test_frames_survive_the_trip(frames):
    assert unpack_frames(pack_frames(frames)) == frames


def test_items_are_read_back_and_then_defaults():
    out = OutgoingMessage()
    out.write_bool(True)
    out.write_int32(-7)
    out.write_float32(0.5)
    out.write_float32_list([1, 2])
    out.write_string("café")
    message = IncomingMessage(out.buffer)
    reads = [
        message.read_bool,
        message.read_int32,
        message.read_float32,
        message.read_float32_list,
        message.read_string,
    ]
    assert [read() for read in reads] == [True, -7, 0.5, [1, 2], "caf?"]
    assert [read() for read in reads] == [False, 0, 0, [], ""]
    assert message.read_int32(default_value=3) == 3


@pytest.mark.parametrize("payload", [b"\x05\0\0\0ab", b"\xff\xff\xff\xffab", b"\x01\0"])
def test_an_item_that_is_cut_off_is_an_error(payload):
    with pytest.raises(ProtocolError, match="bytes left"):
        IncomingMessage(payload).read_string()


def test_an_unknown_channel_is_mentioned_once(caplog):
    SideChannelManager([]).process_side_channel_message(pack_frames([(UUID(int=5), b"")] * 3))
    (warning,) = caplog.messages
    assert str(UUID(int=5)) in warning


def test_misuse_is_explained():
    engine = channels.EngineConfigurationChannel()
    with pytest.raises(SamesightError, match="Two side channels"):
        SideChannelManager([engine, engine])
    with pytest.raises(SamesightError, match="both or neither"):
        engine.set_configuration_parameters(width=80)
    with pytest.raises(SamesightError, match="only goes to the game"):
        SideChannelManager([engine]).process_side_channel_message(pack_frames([(engine.channel_id, b"")]))
    with pytest.raises(SamesightError, match="Rename 'höhe'"):
        channels.EnvironmentParametersChannel().set_float_parameter("höhe", 1)


@given(damaged(pack_frames([(channels.STATS_ID, b"\x01\0\0\0k\0\0\x80\x3f\x02\0\0\0")] * 2)))
def test_damaged_frames_are_read_whole_or_give_our_error(data):
    try:
        SideChannelManager([channels.StatsSideChannel()]).process_side_channel_message(data)
    except ProtocolError:
        return
    assert pack_frames(unpack_frames(data)) == data
