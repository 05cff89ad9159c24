import os
import re
import subprocess
from pathlib import Path

import pytest

PROGRAM = Path(os.environ["KVCONTRACT_PROGRAM"])
MANUAL = PROGRAM.parent / "src/cli/manual"

# Each prints what its shell offers for the line in $LINE, when Tab is pressed at its end.
BASH = """
source "$SCRIPT"
compopt() { compgen "$([[ $2 == default ]] && echo -f || echo -d)" -- "${COMP_WORDS[-1]}"; }
read -ra COMP_WORDS <<<"${LINE}_"
COMP_WORDS[-1]=${COMP_WORDS[-1]%_} COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_kvcontract kvcontract "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""
FISH = 'source $SCRIPT; complete -C "$LINE" | cut -f1'
# zsh completes only in a terminal, so an inner one gets a pseudo-terminal.
ZSH = r"""
export SETUP='
  autoload -U compinit; compinit -uD -C
  _kvcontract() { source $SCRIPT }; compdef _kvcontract kvcontract
  compadd() {
    local -a hits; local word
    if ((! ${@[(I)-[OAD]]})); then builtin compadd -O hits "$@"; fi
    for word in $hits; do print -r -- $word >>$OFFERS; done
    builtin compadd "$@"
  }
  finish() { zle complete-word; exit }; zle -N finish; bindkey "^I" finish'
zmodload zsh/zpty
zpty inner zsh -f -i
zpty -w inner 'eval $SETUP'
zpty -wn inner "$LINE"$'\t'
zpty -r inner >/dev/null
cat $OFFERS
"""
SHELLS = {"bash": ["-c", BASH], "fish": ["--no-config", "-c", FISH], "zsh": ["-f", "-c", ZSH]}


def printed(*words, **options):
    return subprocess.run(
        words, stdout=subprocess.PIPE, text=True, check=True, timeout=60, **options
    ).stdout


def flags_of(command):
    return set(re.findall(r"^  (--[a-z-]+)", printed(PROGRAM, command, "--help"), re.MULTILINE))


def commands():
    listing = printed(PROGRAM, "--help").split("Subcommands:")[1]
    return re.findall(r"^  ([a-z]+) ", listing, re.MULTILINE)


@pytest.fixture(params=SHELLS)
def offers(request, tmp_path):
    shell = request.param
    here = tmp_path / "here"
    (here / "my-folder").mkdir(parents=True)
    (here / "my-file.json").touch()

    def complete(line):
        (tmp_path / "offers").write_text("")
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": tmp_path,
            "TERM": "vt100",
            "OFFERS": tmp_path / "offers",
            "SCRIPT": MANUAL / f"kvcontract.{shell}",
            "LINE": f"kvcontract {line}",
        }
        words = printed(shell, *SHELLS[shell], cwd=here, env=variables).split()
        return {word.rstrip("/") for word in words}

    return complete


def test_a_shell_offers_commands_options_and_values(offers):
    assert offers("") >= set(commands())
    assert offers("fuzz --") == flags_of("fuzz") | {"--help"}
    assert offers("check --runtime fl") >= {"flash-attention", "flashinfer"}
    assert offers("check --format js") == {"json"}
    assert offers("check --strict my-") == {"my-folder", "my-file.json"}
    assert offers("check --contracts my-") == {"my-folder"}


def test_the_man_page_is_valid_and_has_every_command_and_option():
    assert printed("mandoc", "-Tlint", "-Werror", MANUAL / "kvcontract.man") == ""
    page = re.sub(".\b", "", printed("mandoc", "-Tascii", MANUAL / "kvcontract.man"))
    terms = set(re.findall(r"^ +(--[a-z-]+)", page, re.MULTILINE))
    assert len(commands()) >= 5
    for command in commands():
        assert f"kvcontract {command} " in page
        assert flags_of(command) <= terms


def test_the_page_in_docs_is_current():
    page = Path(__file__).parents[3] / "docs/command-line.md"
    hint = "build the target command_line_page"
    assert page.read_text() == (MANUAL / "command-line.md").read_text(), hint
