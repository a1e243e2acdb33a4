"""Follows a message's advice as a user does: by pasting its flags into the shell."""

import re
import shlex

# A run of flags ends with its sentence, or at the first word of prose after it.
_RUN = re.compile(r"--[a-z].*?(?=[.,;](?:\s|$)| (?:to|if|or|with|treats|scores) | \(|$)")


def pasted_flags(message):
    """Return the first run of flags in a message, as a shell would split it.

    A bare flag before "or" stands for a file that only the user has, and is passed over.
    """
    text = re.sub(r"(?<=ass )--[a-z-]+ or\b", "", " ".join(message.split()))
    return shlex.split(_RUN.search(text)[0])
