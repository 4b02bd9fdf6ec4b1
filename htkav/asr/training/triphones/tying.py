"""Tied-state triphones, from the Gaussians of the contexts in an alignment."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from htkav.asr.training.triphones.contexts import Contexts
from htkav.asr.training.triphones.questions import create_phone_classes
from htkav.corpus.lexicon import SHORT_PAUSE, SILENCE
from htkav.formats.models import Array, Hmm, ModelSet, State
from htkav.formats.names import get_base_phone
from htkav.formats.occupancies import Occupancy, write_occupancies
from htkav.formats.parameters import Parameters
from htkav.formats.script import read_hmm_list
from htkav.hmm.editing.tying import set_models
from htkav.steps.alignment import Alignments, Lexicon, StateSegment
from htkav.steps.trainer import Trainer
from htkav.utils.files import write_lines

_logger = logging.getLogger(__name__)

_SPLIT_THRESHOLD = 350
_PAUSE_NAMES = SILENCE, SHORT_PAUSE


class TiedTriphones(NamedTuple):
    """The lexicon of the tied models, the unit of each name, and the alignment in them."""

    lexicon: Lexicon
    units: dict[str, str]
    alignments: Alignments


def _rename_models(segments: Iterable[StateSegment], names: Iterable[str]) -> list[StateSegment]:
    """Give the models of an alignment, but for the pauses, the `names` in their order."""
    remaining = iter(names)
    renamed = []
    for segment in segments:
        if segment.starts_model:
            name = segment.model if segment.model in _PAUSE_NAMES else next(remaining)
        renamed.append(StateSegment(name, *segment[1:]))
    return renamed


def _clone_topologies(monophones: ModelSet, names: Iterable[str]) -> ModelSet:
    """Return the triphones `names` and the pauses, whose states have no densities yet."""
    models = ModelSet()
    pause_states = {
        state: State([], name=state.name)
        for name in _PAUSE_NAMES
        for state in monophones.logical[name].states
    }
    for state in pause_states.values():
        if state.name:
            models.define_macro("s", state.name, state)
    hmms: dict[str, Hmm] = {}
    for name in (*_PAUSE_NAMES, *names):
        source = monophones.logical[get_base_phone(name)]
        states = [pause_states.get(state) or State([]) for state in source.states]
        hmms[name] = replace(
            source, states=states, transitions=Array(source.transitions.values), name=name
        )
    set_models(models, hmms)
    return models


def tie_triphones(
    trainer: Trainer,
    monophones: ModelSet,
    units: Mapping[str, str],
    contexts: Contexts,
    alignments: Alignments,
    utterances: Iterable[tuple[int, Parameters]],
) -> TiedTriphones:
    """Give `trainer` tied triphones of one Gaussian.

    Args:
        trainer: Its models are replaced.
        monophones: They give the transitions and, if the phones are not ARPAbet, the questions.
        units: The phone of each monophone.
        contexts: Names the triphones. Every one that its dictionary can have gets a model.
        alignments: In monophones, or in the triphones of an earlier call.
        utterances: The index and the features of each aligned utterance.
    """
    _logger.info("Tying triphones")
    untied = Alignments()
    observed = dict.fromkeys(map(contexts.get_isolated_name, units))
    for index, segments in alignments.items():
        observed |= dict.fromkeys(names := contexts.list_observed(segments))
        untied.add(index, _rename_models(segments, names))
    models = _clone_topologies(monophones, observed)
    frame_counts = trainer.start_from_alignment(models, untied, utterances)

    directory = trainer.hmm_list.rpartition("/")[0]
    statistics, full_list, tied_list = (f"{directory}/{n}" for n in ("statistics", "full", "tied"))
    occupancies = {
        name: Occupancy(1, [frame_counts[state] for state in hmm.states])
        for name, hmm in models.logical.items()
    }
    write_occupancies(trainer.workspace / statistics, occupancies)
    triphones = contexts.list_required()
    write_lines(trainer.workspace / full_list, [*_PAUSE_NAMES, *triphones.values()])
    classes = create_phone_classes(units, monophones.logical)
    scripts = [
        trainer.templates.render("triphones.hed", list=trainer.hmm_list, phones=list(units)),
        trainer.templates.render(
            "trees.hed",
            statistics=statistics,
            questions=contexts.create_questions(classes),
            phones={name: len(monophones.logical[name].states) for name in units},
            threshold=_SPLIT_THRESHOLD,
            list=full_list,
            trees=f"{directory}/trees",
        ),
        f"CO {tied_list}\n",
    ]
    trainer.run_edit_script("trees", "".join(scripts))
    physical_names = read_hmm_list(trainer.workspace / tied_list)
    trainer.hmm_list = f"{directory}/physical"
    write_lines(trainer.workspace / trainer.hmm_list, sorted(set(physical_names.values())))

    tied = Alignments()
    for index, segments in untied.items():
        tied.add(index, [StateSegment(physical_names[s.model], *s[1:]) for s in segments])
    lexicon = contexts.create_lexicon(
        {name: physical_names[key] for name, key in triphones.items()}
    )
    model_units = {name: units[phone] for name, phone in contexts.list_phone_names(units).items()}
    for name in set(physical_names.values()).difference(_PAUSE_NAMES):
        model_units[name] = units[get_base_phone(name)]
    return TiedTriphones(lexicon, dict(sorted(model_units.items())), tied)
