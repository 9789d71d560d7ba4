"""What goes wrong with a device, as opposed to with the code that runs on it."""

from flows.errors import RigciError


class DeviceLostError(RigciError):
    """The device dropped, froze or filled up. The job is redone on another."""


class DeviceRefusedError(DeviceLostError):
    """The device cannot be used until a person acts, so rebooting it would be pointless."""


class DeviceUnavailableError(RigciError):
    """The device could not be leased. Nothing ran on it."""
