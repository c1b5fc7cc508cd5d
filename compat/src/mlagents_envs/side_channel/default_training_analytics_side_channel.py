from samesight.errors import UnityCommunicationException
from samesight.protocol.channels import TRAINING_ANALYTICS_ID
from samesight.protocol.side_channels import IncomingMessage, SideChannel


class DefaultTrainingAnalyticsSideChannel(SideChannel):
    """The channel that feeds Unity's usage reports. Samesight sends nothing on it."""

    CHANNEL_ID = TRAINING_ANALYTICS_ID

    def __init__(self) -> None:
        super().__init__(self.CHANNEL_ID)

    def on_message_received(self, msg: IncomingMessage) -> None:
        raise UnityCommunicationException("The game sent a message on the analytics channel, which only goes to it.")

    def environment_initialized(self) -> None:
        """Report nothing."""
