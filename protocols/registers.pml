/*
 * A model of one register, for the model checker spin. "The model" in registers.md says what it proves.
 *
 *   spin -DSWAPS -a registers.pml && gcc -O2 -DSAFETY -DNOREDUCE -o pan pan.c && ./pan
 *
 * Name a scenario from registers-scenarios.pml. Add a flag such as -DPROMISE_TWICE to take a rule out, and then replay the
 * run that pan has found with `spin -DSWAPS -DPROMISE_TWICE -t -p registers.pml`. Where a rule has such a flag, the real
 * rule is the one after #else.
 *
 * Promela in brief:
 *   if :: a -> x :: b -> y fi   takes any branch whose first statement is true, and spin tries them all
 *   do ... od                   the same, again and again
 *   atomic, d_step              no other process runs in between; a d_step has no choices
 *   inline, #define             macros, which see their caller's variables
 *   end:                        a process may stop here for good
 *   (c -> x : y)                c ? x : y
 *
 * Sets are bit masks. A register's value is the set of the swaps that have led to it, which also serves as its stamp.
 */

#include "registers-scenarios.pml"
#include "registers-voting.pml"

/* ---- What is checked. Hosts never see these variables. A swap expects the value that was `told` when it began. ---- */

byte told        /* the newest value that any caller has been given */
byte refused     /* the swaps whose callers were told that they had no effect */
byte firstGroups /* those that callers have taken from the directory */

#define ONE_CHAIN (INCLUDES(lead.value, told) || INCLUDES(told, lead.value))
#define NOT_STALE INCLUDES(lead.value, toldBefore)
#define REFUSED_HAS_NO_EFFECT ((refused & told) == 0)
#define NEXT_GROUP groups[request.group + 1]
#define ONE_NEXT_GROUP (NEXT_GROUP.seats == request.vote.next && NEXT_GROUP.start == request.vote.value)

/* Each check has a variable, so that pan's message names it. */
bool oneChain = true, notStale = true, refusedHasNoEffect = true, oneNextGroup = true, oneFirstGroup = true
#define check(name, condition) name = condition; assert(name)

/* ---- A round: poll.ts ---- */

#define MINE(p, q) (me == 0 -> p : q)
#define IS_START (groups[request.group].seats == EVERY_MEMBER)
#define ELECTORATE (IS_START -> MINE(P_KNOWS, Q_KNOWS) : HOSTS_OF(groups[request.group].seats))
#define HAS_MAJORITY (2 * SIZE(grants) > SIZE(ELECTORATE))

#ifdef START_BY_MAJORITY
#define HAS_ENOUGH HAS_MAJORITY
#else
#define HAS_ENOUGH (IS_START -> grants == ELECTORATE : HAS_MAJORITY)
#endif

#if defined(IGNORE_LATEST_VOTE)
#define REPLACES(reply, found) (found.ballot == 0)
#elif defined(IGNORE_STEPS)
#define REPLACES(reply, found) (reply.ballot > found.ballot)
#else
#define REPLACES(reply, found) IS_LATER(reply, found)
#endif

inline notePromise() {
  grants = grants | BIT(host)
  if
  :: REPLACES(copy[host].vote, lead) -> copyVote(lead, copy[host].vote)
  :: else
  fi
}

/* An accept that is still on its way, though its round is over. */
Request late

inline endRound() {
#ifdef LATE_REQUESTS
  if
  :: late.phase == 0 && request.phase == accept ->
    d_step { late.phase = accept; late.group = request.group; copyVote(late.vote, request.vote) }
  :: true
  fi
#endif
  grants = 0
}

/* ---- A proposer: proposer.ts, with the callers that give it a `decide` ---- */

#define MY_SWAP BIT(2 * calls + me)
#define WANTED SEATS_NOW(MINE(P_WANTS, Q_WANTS))
#define CALLS MINE(P_CALLS, Q_CALLS)

/* What the call is for. It is picked anew for each `decide`, which allows more runs than the code has, in fewer states. */
inline pickJob() {
  if
  :: MINE(P_JOBS, Q_JOBS) & READ -> job = READ
  :: MINE(P_JOBS, Q_JOBS) & SWAP -> job = SWAP
  :: MINE(P_JOBS, Q_JOBS) & MOVE -> job = MOVE
  :: MINE(P_JOBS, Q_JOBS) & LIST -> job = LIST
  fi
}

/* Changes request.vote, or leaves it as it is. */
inline decide() {
  if
  /* changeRoot in directory.ts */
  :: IS_START -> request.vote.next = WANTED
  /* `adding` in directory.ts. MY_SWAP stands for the group that this caller offers. */
  :: !IS_START && job == LIST && lead.value == 0 -> request.vote.value = MY_SWAP
  /* `swap` in coordinator.ts. The caller's turn began with the value toldBefore. */
  :: !IS_START && job == SWAP && lead.value == toldBefore -> request.vote.value = lead.value | MY_SWAP; proposed = true
  /* `place` in upkeep.ts */
  :: !IS_START && job == MOVE && groups[request.group].seats != WANTED && request.group + 1 < GROUPS ->
    request.vote.next = WANTED
  :: else
  fi
}

inline nameNextGroup() {
  if
  :: newestGroup == request.group ->
    newestGroup++
    groups[newestGroup].seats = request.vote.next
    groups[newestGroup].start = request.vote.value
  :: else -> check(oneNextGroup, ONE_NEXT_GROUP)
  fi
}

#define IS_UNCHANGED (request.vote.value == lead.value && request.vote.next == lead.next)

/* Begins the round that follows from `lead`. */
inline propose(isChosen) {
  copyVote(request.vote, lead)
#ifdef BUILD_ON_END
  request.vote.next = 0
#endif
  if
  :: request.vote.next == 0 -> decide()
  :: else
  fi
  if
#ifdef NO_WRITE_BACK
  :: IS_UNCHANGED && lead.next == 0 -> request.phase = confirm
#else
  :: IS_UNCHANGED && isChosen -> request.phase = confirm
#endif
  :: else -> request.phase = accept; request.vote.step++
  fi
#ifdef NAME_NEXT_EARLY
  if
  :: request.vote.next != 0 -> nameNextGroup()
  :: else
  fi
#endif
#ifndef KEEP_BALLOT_AFTER_FAILURE
  clearVote(lead)
#endif
}

inline dropBallot() { clearRequest(request); clearVote(lead) }

inline endCall() { busy = false; toldBefore = 0; proposed = false; calls++ }

/* Gives lead.value to the caller. */
inline answerCaller() {
  check(oneChain, ONE_CHAIN)
  check(notStale, NOT_STALE)
  told = told | lead.value
#if P_JOBS == LIST
#ifdef USE_OWN_OFFER
  firstGroups = firstGroups | MY_SWAP
#else
  firstGroups = firstGroups | lead.value
#endif
  check(oneFirstGroup, (SIZE(firstGroups) == 1))
#endif
  /* A swap that is not the value is refused if it was never proposed. Otherwise its outcome is unknown. */
  if
#ifdef REFUSE_AFTER_PROPOSING
  :: lead.value != (toldBefore | MY_SWAP) -> refused = refused | MY_SWAP
#else
  :: P_JOBS != LIST && !proposed -> refused = refused | MY_SWAP
#endif
  :: else
  fi
  check(refusedHasNoEffect, REFUSED_HAS_NO_EFFECT)
}

/*
 * It may prepare any ballot, in any group that has been named. The code picks both by what hosts tell it, which is only a
 * hint. So the model needs no refusals, no Look and no restarts.
 */
inline pickPrepare(r) {
  r.phase = prepare
  r.vote.ballot = 1
  do
  :: r.vote.ballot < BALLOTS -> r.vote.ballot++
  :: break
  od
  do
  :: r.group < newestGroup -> r.group++
  :: break
  od
}

/* A prepare has been granted. */
inline takeLead() {
  lead.value = (lead.ballot == 0 -> groups[request.group].start : lead.value)
  lead.ballot = request.vote.ballot
  lead.step = 0
  propose(false)
}

/* An accept or a confirm has been granted. */
inline noteChosen() {
  if
  :: request.vote.next != 0 -> nameNextGroup(); dropBallot()
  :: else ->
    copyVote(lead, request.vote)
    answerCaller()
    endCall()
    /* It keeps request.group and `lead` for its next call. */
    request.phase = 0
    clearVote(request.vote)
    if
    :: calls == CALLS -> dropBallot()
    :: else
    fi
  fi
}

proctype proposer(bit me) {
  Request request /* of the round that is under way, if it has a phase */
  byte grants     /* the hosts that have granted it */
  Vote lead       /* the last vote under the ballot that it holds; in a prepare, the latest among the replies */
  bool busy       /* a call is under way */
  byte calls      /* those that have ended */
  byte toldBefore /* `told`, when the call began */
  bool proposed   /* the call has proposed its swap */
  byte job, host  /* these and `granted` are 0 between steps, so that equal states look equal */
  bool granted

end:
  do
  /* A call begins. With a ballot in hand, it needs no prepare. */
  :: atomic {
      !busy && calls < CALLS ->
      busy = true
      toldBefore = told
      if
      :: lead.ballot != 0 -> pickJob(); d_step { propose(true); job = 0 }; skip
      :: else
      fi
    }

  /* A prepare reaches a host. Its reply may be lost. */
  :: atomic {
      busy && (request.phase == 0 || request.phase == prepare) ->
      if
      :: request.phase == 0 -> pickPrepare(request)
      :: else
      fi
      pickHost(ELECTORATE & ~grants)
      d_step { answerVote(host, request) }
      if
      :: d_step { granted -> notePromise(); granted = false; host = 0 }
      :: d_step { granted = false; host = 0 }
      fi
      if
      :: HAS_ENOUGH -> pickJob(); d_step { grants = 0; takeLead(); job = 0 }
      :: grants == 0 -> d_step { dropBallot() }
      :: else
      fi
    }

  /* An accept or a confirm reaches a host. If replies are lost, the round goes on although enough hosts have granted it. */
  :: atomic {
      (request.phase == accept || request.phase == confirm) && grants != ELECTORATE ->
      pickHost(ELECTORATE & ~grants)
      d_step { answerVote(host, request); grants = grants | granted << host; granted = false; host = 0 }
      if
      :: HAS_ENOUGH -> endRound(); d_step { noteChosen() }
      :: true
      fi
    }

  /* The round fails, for any reason. The call prepares again, or fails too. A last call that fails just takes no more steps. */
  :: atomic {
      request.phase != 0 ->
      endRound()
      if
      :: d_step { dropBallot() }
      :: d_step { calls + 1 < CALLS -> dropBallot(); endCall() }
#ifdef KEEP_BALLOT_AFTER_FAILURE
      :: d_step { calls + 1 < CALLS && request.phase == accept -> request.phase = 0; clearVote(request.vote); endCall() }
#endif
      fi
    }
  od
}

/* ---- All else that happens to hosts ---- */

#define ASKED(r) (groups[r.group].seats == EVERY_MEMBER -> Q_KNOWS : HOSTS_OF(groups[r.group].seats))

init {
  Request stray
  byte host
  bool granted

  atomic { groups[0].seats = FIRST_SEATS; run proposer(0); run proposer(1) }
end:
  do
  :: false /* so that the loop is valid with none of the others */
#ifdef LATE_REQUESTS
  /* A late prepare arrives. It may be any, at any time. Nobody waits for the reply. */
  :: atomic {
      pickPrepare(stray)
      pickHost(ASKED(stray))
      d_step { answerVote(host, stray); clearRequest(stray); granted = false; host = 0 }
    }

  /* A late accept arrives. */
  :: atomic {
      late.phase != 0 ->
      pickHost(ASKED(late))
      d_step { answerVote(host, late); clearRequest(late); granted = false; host = 0 }
    }
#endif
#ifdef LEARNS
  /* A host is told of the newest group. */
  :: atomic {
      newestGroup > 0 ->
      pickHost(A | B | C | D)
      d_step {
        if
        :: copy[host].group < newestGroup -> takeGroup(host, newestGroup)
        :: else
        fi
        host = 0
      }
    }
#endif
#ifdef WIPES
  /* One host loses its disk, and comes back with a new store. */
  :: atomic {
      wiped == 0 ->
      pickHost(A | B | C)
      d_step { wiped = BIT(host); takeGroup(host, 0); host = 0 }
    }
#endif
  od
}
