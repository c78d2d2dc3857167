def capability(site, kind):
    """The running gateway's capability of this class."""
    return next(each for each in site.gateway.capabilities if isinstance(each, kind))
