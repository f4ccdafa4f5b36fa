"""Decode responses with a saved decoder, and score the result if the stimulus is known."""

from __future__ import annotations

import argparse
from pathlib import Path

from bayesdecode.cli import options
from bayesdecode.cli.output import check_output, say, warn, write_csv

EXAMPLES = """\
  bayesdecode decode decoder.nc test.csv -o trials.csv
  bayesdecode decode decoder.nc test.npz --duration 0.25 -o posterior.nc
  bayesdecode decode decoder.nc sleep/ --bin-width 0.02 -o sleep.csv"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("decoder", type=Path, metavar="DECODER.nc", help="what 'bayesdecode fit' saved")
    options.add_output(
        parser, "OUT", "a .csv file for a row of estimates per trial, or .nc for the posterior"
    )
    options.add_data(parser, needs_stimulus=False)


def run(args: argparse.Namespace) -> None:
    check_output(args, ".csv", ".nc")
    from bayesdecode.cli.decoders import load_decoder
    from bayesdecode.cli.inputs import read_data
    from bayesdecode.cli.results import check_stimulus, describe_errors, trial_table
    from bayesdecode.readers.names import listing

    decoder, fitted_to = load_decoder(args.decoder)
    data = read_data(
        args, decoder=decoder, stimulus=args.stimulus or fitted_to, require_stimulus=bool(args.stimulus)
    )
    check_stimulus(decoder.space, data)
    posterior = decoder.decode(data)
    if data.sizes["unit"] < len(decoder.units):
        absent = decoder.units.astype(str).difference(data["unit"].values.astype(str), sort=False)
        warn(f"Decoding without {len(absent)} of the decoder's units, which are absent: {listing(absent)}.")
    if not args.quiet:
        say(args, describe_errors(posterior, data))
    if args.output.suffix.lower() == ".csv":
        write_csv(trial_table(posterior, data, args.seed), args.output)
    else:
        posterior.save(args.output)
    say(args, f"Wrote {args.output}")
