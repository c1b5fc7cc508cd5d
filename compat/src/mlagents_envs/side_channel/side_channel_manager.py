from samesight.protocol.side_channels import SideChannelManager

__all__ = ["SideChannelManager"]
