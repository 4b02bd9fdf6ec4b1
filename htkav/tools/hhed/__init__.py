"""HHEd: editing a model set."""

from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.model_files import ModelFiles
from htkav.tools.common.paths import derive_path
from htkav.tools.common.usage import Usage
from htkav.tools.hhed.commands import ModelEditor
from htkav.tools.hhed.script import ScriptScanner

USAGE = Usage(
    "HHEd editScript hmmList",
    2600,
    """
    -d s        Search for model files in the directory s
    -o s        Extension of the saved model files
    -w s        Save all macros in the single file s
    -x s        Extension of the input model files
    -z          Discard the logical names before editing
    """,
    standard_flags="BHM",
)


def run_command(invocation: ToolInvocation) -> None:
    """Apply the edit script to the models, and save them."""
    script_path, hmm_list_path = invocation.arguments
    scanner = ScriptScanner(script_path)
    model_files = ModelFiles(invocation)
    models = model_files.load_hmm_list(hmm_list_path)
    if invocation.has_option("z"):
        models.logical = {hmm.name: hmm for hmm in models.get_hmms()}
    ModelEditor(invocation, models, scanner).run_script()
    if invocation.has_option("w"):
        output_path = derive_path(invocation.get_string("w"), invocation.get_string("M"))
        model_files.write_macros(output_path)
    else:
        model_files.discard_unlisted_macros()
        model_files.save_model_set()
