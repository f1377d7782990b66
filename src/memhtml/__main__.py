from memhtml._cli import main

main()
