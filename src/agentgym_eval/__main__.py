from agentgym_command import main

main(prog_name="agentgym")
