"""The utterances that one call could not process."""

import logging

_logger = logging.getLogger(__name__)


class Failures(dict[str, str]):
    """The reason for each failed utterance, by its ID. Each call fills its own."""

    def add(self, utterance_id: str, reason: str) -> None:
        """Record and log the first failure of an utterance."""
        if utterance_id not in self:
            self[utterance_id] = reason
            _logger.warning("%s: %s", utterance_id, reason)

    def add_skipped(self, utterance_id: str, reason: str) -> None:
        """Record that training skips an utterance."""
        self.add(utterance_id, f"is skipped: {reason}")
