"""The numbers by which tasks, the kernel and Python name things to one another."""

NOBODY = -1
POLICIES = ("fp", "rm", "dm", "edf")
FP, RM, DM, EDF, OWN_POLICY = range(5)

# A reference is its kind times KIND, plus its index.
KIND = 2**32
KINDS = ("task", "timer", "semaphore", "mailbox", "monitor", "event", "log")
TASK, TIMER, SEMAPHORE, MAILBOX, MONITOR, EVENT, LOG = range(7)

# What a task yields.
RAISED, FINISH, SYNC, EXECUTE, SLEEP, SLEEP_UNTIL, TAKE, POST, FETCH, ENTER, WAIT = range(11)
# What it asks for without a pause.
GIVE, TRY_POST, TRY_FETCH, COUNT, EXIT, NOTIFY, NOTIFY_ALL = range(11, 18)
START_TIMER, STOP_TIMER, WRITE_LOG, PRINT_VALUE, PRINT, SET_SPEED, SET_POWER = range(18, 25)
# From here on the reference is to a task.
CREATE_JOB, KILL, SET_PRIORITY, SET_PERIOD, SET_DEADLINE, SET_ABSOLUTE_DEADLINE = range(25, 31)
SET_BUDGET, SET_CPU = range(31, 33)
PRIORITY, PERIOD, DEADLINE, ABSOLUTE_DEADLINE, RELEASE, BUDGET, EXECUTED = range(33, 40)

# The states of a task, which are also entries of the log; then the log's other entries.
IDLE, READY, RUNNING, BLOCKED = range(4)
RELEASED, STARTED, FINISHED, KILLED, NEW_DEADLINE, LOGGED, TEXT_VALUE, TEXT = range(4, 12)

# Ranks in a ready queue, before the policy has a say.
HANDLER, UNINTERRUPTED, ORDINARY, PAUSED = range(4)

# What a timer is for.
CPU_TIMER, RELEASE_TIMER, WAKE_TIMER, DEADLINE_TIMER, FUTURE_TIMER, SERVER_TIMER = range(6)

# Why a world failed.
EXCEPTION, BAD_TIME, BAD_VALUE, WRONG_KIND, NOT_HOLDER, HOLDS_MONITOR = range(1, 7)
HANDLER_BLOCKS, FLOOD, LIVELOCK, DEADLOCK, ENDLESS_LOOP, STACK_FULL = range(7, 13)
ALIASED, NOT_WRITABLE, WRONG_SIZE, BAD_SETTING, BAD_OUTPUT = range(13, 18)

FIGURES = (
    "jobs",
    "misses",
    "mean_response",
    "min_response",
    "max_response",
    "jitter",
    "utilisation",
)
