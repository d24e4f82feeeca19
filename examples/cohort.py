"""Tests alpha power at rest against alpha power during a task, channel by channel.

    python examples/cohort.py FOLDER [--channels O1 Pz Fz] [--csv table.csv] [--plot effects.png]

FOLDER has two sessions for each subject, such as Subject00_1.edf and Subject00_2.edf in PhysioNet's "EEG During Mental
Arithmetic Tasks", and a participants.tsv that lists the subjects. A BIDS folder with two sessions works too.
"""

import argparse

import forebay as fb
from forebay import cohort
from forebay import signal as S


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--channels", nargs="+", default=["O1", "Pz", "Fz"])
    parser.add_argument("--seconds", type=float, default=60, help="how much of each recording to use")
    parser.add_argument("--csv")
    parser.add_argument("--plot")
    arguments = parser.parse_args()

    recordings = fb.open(arguments.folder).map(S.Pick(arguments.channels), S.Scale(1e6))
    starts = recordings.windows(arguments.seconds, stop=arguments.seconds)
    measured = cohort.compute(starts, "log_power", bands={"alpha": (8, 13)})
    rest, task = measured.axes["session"][:2]
    result = measured.select(biomarker="log_power", band="alpha").paired(rest, task, test="t", correction="fdr")
    print(result)
    if arguments.csv:
        result.to_csv(arguments.csv)
    if arguments.plot:
        result.plot(arguments.plot)


if __name__ == "__main__":
    main()
