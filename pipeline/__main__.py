from affectflow.pipeline.commands.cli import main

main()
