"""Messaging services that customers write through. Each is a file here, with a subclass of `Channel`."""

from swarm.server.channels.channel import Channel
from swarm.server.channels.chatwoot import Chatwoot

CHANNELS: tuple[type[Channel], ...] = (Chatwoot,)
