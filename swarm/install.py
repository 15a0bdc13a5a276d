"""The command that adds a package or an extra to the environment that is running."""


def install_command(*packages: str) -> str:
    return f"pip install {' '.join(packages)}"
