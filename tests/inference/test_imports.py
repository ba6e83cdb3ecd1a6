import support


def test_using_a_trained_policy_imports_no_training_and_no_workers():
    support.python(
        "import graphrl\ngraphrl.load, graphrl.evaluate, graphrl.collect, graphrl.export\n"
        "assert not {'graphrl.distributed', 'graphrl.training', 'ray'} & set(sys.modules)\n"
        "graphrl.train\nassert 'graphrl.distributed.apex' in sys.modules and 'graphrl.cli' not in sys.modules"
    )
