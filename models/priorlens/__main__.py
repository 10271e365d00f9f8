from priorlens.cli.app import main

main()
