from cagework.cli.main import main

main()
