    from dataclasses import asdict

    from channels import channel_names
    from crewgate.message import LOCAL
    from crewgate.schema import nearest
    from gateway.insight.explain import Probe, explain

    loaded = read_team(directory)
    if batch:
        for probe in _probes_read():
            print_json(asdict(explain(loaded, probe)))
        return None
    if channel != LOCAL and channel not in (known := channel_names()):
        raise InputError(f"--channel: unknown channel. {nearest(channel, known)}")
    roles = [role.strip() for each in roles or () for role in each.split(",")]
    where = {"channel": channel, "account": account, "kind": kind, "peer": peer}
    within = {"parent": parent, "guild": guild, "team": team, "roles": roles}
    probe = Probe.model_validate(where | within | {"sender": sender, "text": message or text})
    found = explain(loaded, probe)
    if as_json:
        return print_json(asdict(found))
    return typer.echo(f"{found.agent} ({found.tier}): {found.why}")
