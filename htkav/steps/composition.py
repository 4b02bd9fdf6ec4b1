"""Putting output densities that were trained apart into one model set."""

from collections.abc import Mapping, Sequence

from htkav.engine.templates import Templates
from htkav.formats.kinds import Kind
from htkav.formats.models import Mixture, ModelSet, State

Densities = Mapping[State, Mixture]


def _describe_components(mixture: Mixture) -> list[dict[str, object]]:
    return [
        {
            "weight": mixture.weights[index],
            "mean": gaussian.mean.values.tolist(),
            "variance": gaussian.variance.values.tolist(),
        }
        for index, gaussian in mixture.get_active_components()
    ]


def render_model_set(
    templates: Templates,
    topology: ModelSet,
    streams: Sequence[Densities],
    kind: Kind,
    weights: Sequence[float],
) -> str:
    """Return the text of the models of `topology` with other output densities.

    Args:
        templates: They provide `multistream.j2`.
        topology: Gives the states and the transitions.
        streams: For each stream, the density of each of those states.
        kind: The parameter kind of the concatenated streams.
        weights: The weight of each stream.
    """
    names = {
        state: state.name or f"{hmm.name}_{state_number}"
        for hmm in topology.get_hmms()
        for state_number, state in enumerate(hmm.states, 2)
    }
    states = [
        {"name": name, "streams": [_describe_components(stream[state]) for stream in streams]}
        for state, name in names.items()
    ]
    models = [
        {
            "name": hmm.name,
            "states": [names[state] for state in hmm.states],
            "transitions": hmm.transitions.values.tolist(),
            "transitions_name": hmm.transitions.name,
        }
        for hmm in topology.get_hmms()
    ]
    tied_transitions = {
        hmm.transitions.name: hmm.transitions.values.tolist()
        for hmm in topology.get_hmms()
        if hmm.transitions.name
    }
    first_state = next(iter(names))
    widths = [
        len(stream[first_state].get_active_components()[0][1].mean.values) for stream in streams
    ]
    return templates.render(
        "multistream",
        kind=kind,
        widths=widths,
        weights=weights,
        states=states,
        models=models,
        tied_transitions=tied_transitions,
    )
