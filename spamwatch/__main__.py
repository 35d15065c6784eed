from spamwatch.cli import main

main()
