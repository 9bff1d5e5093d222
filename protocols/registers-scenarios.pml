/* Part of registers.pml: the bounds of each search. */

/* The hosts. */
#define A 1
#define B 2
#define C 4
#define D 8

/* ---- Scenarios. Two proposers, P and Q, each make some calls. A call does any of its proposer's jobs. ---- */

#define READ 1
#define SWAP 2
#define MOVE 4 /* to a next group, on the hosts P_WANTS or Q_WANTS */
#define LIST 8 /* a first group for some table; the register is a directory */

#if defined(SWAPS) /* Each keeps its ballot for a second call. */
#define P_CALLS 2
#define Q_CALLS 2

#elif defined(RIVALS) /* A third ballot finds votes from the two before it. */
#define P_CALLS 2
#define P_JOBS SWAP
#define BALLOTS 3

#elif defined(LATE) /* Requests arrive after their rounds have ended. */
#define P_CALLS 2
#define LATE_REQUESTS

#elif defined(MOVES) /* One host of three is replaced, while Q swaps, or wants the group elsewhere. */
#define P_JOBS MOVE
#define Q_JOBS (SWAP | MOVE)
#define GROUPS 2

#elif defined(OLD_LEAD) /* Q still holds a ballot in the old group, while P swaps in the new. */
#define Q_CALLS 2
#define P_JOBS (SWAP | MOVE)
#define Q_JOBS READ
#define P_WANTS D
#define GROUPS 2

#elif defined(THERE_AND_BACK) /* A group of one moves to another host, and back. */
#define Q_CALLS 2
#define P_JOBS (READ | SWAP | MOVE)
#define Q_JOBS (READ | SWAP | MOVE)
#define FIRST_SEATS A
#define P_WANTS B
#define Q_WANTS A
#define GROUPS 3
#define LEARNS

#elif defined(WIPE) /* A host is wiped, and may get a new seat. */
#define P_JOBS (SWAP | MOVE)
#define Q_JOBS SWAP
#define P_WANTS (A | B | C)
#define GROUPS 2
#define WIPES

#elif defined(START) /* Both start the root directory, and list a first group for the same table. */
#define P_JOBS LIST
#define Q_JOBS LIST
#define FIRST_SEATS EVERY_MEMBER
#define P_WANTS A
#define Q_WANTS (A | B | C)
#define GROUPS 2
#define WIPES
#endif

/* With no scenario, any of these can be set by -D, and so can LATE_REQUESTS, LEARNS and WIPES. */
#ifndef P_CALLS
#define P_CALLS 1
#endif
#ifndef Q_CALLS
#define Q_CALLS 1
#endif
#ifndef P_JOBS
#define P_JOBS (READ | SWAP)
#endif
#ifndef Q_JOBS
#define Q_JOBS (READ | SWAP)
#endif
#ifndef FIRST_SEATS
#define FIRST_SEATS (A | B | C)
#endif
#ifndef P_WANTS
#define P_WANTS (A | B | D)
#endif
#ifndef Q_WANTS
#define Q_WANTS D
#endif
#ifndef GROUPS
#define GROUPS 1
#endif
#ifndef BALLOTS
#define BALLOTS 2 /* in each group */
#endif

/* The members that each proposer knows of, when it starts the root directory. C has only just joined. */
#ifndef P_KNOWS
#define P_KNOWS (A | B)
#endif
#define Q_KNOWS (A | B | C)
