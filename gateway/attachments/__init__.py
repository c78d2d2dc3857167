"""Images, files, voice, and quoted or forwarded messages."""
