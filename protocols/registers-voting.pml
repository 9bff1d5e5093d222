/* Part of registers.pml: what a host keeps, and how it votes. */

/* ---- Seats, groups and votes: group.ts ---- */

#define HOSTS 4
#define BIT(n) (1 << (n))
#define SIZE(hosts) (((hosts) & 1) + ((hosts) >> 1 & 1) + ((hosts) >> 2 & 1) + ((hosts) >> 3 & 1))
#define INCLUDES(set, subset) (((set) & (subset)) == (subset))

/* A seat is a host with one store. The low four bits are the hosts' first stores, and the high four those after a wipe. */
byte wiped
#define SEATS_NOW(hosts) ((hosts) & ~wiped | ((hosts) & wiped) << HOSTS)
#define HOSTS_OF(seats) (((seats) | (seats) >> HOSTS) & 15)
#define EVERY_MEMBER 0

/*
 * The code sends a whole group with each request. Here its number stands for it. That loses nothing, since nameNextGroup
 * asserts that a number never has two meanings.
 */
typedef Group { byte seats; byte start }
Group groups[GROUPS]
byte newestGroup

/* Ballot 0 means no vote. If `next` has seats, the vote ends its group. */
typedef Vote { byte ballot; byte step; byte value; byte next }
#define IS_LATER(a, b) (a.ballot > b.ballot || a.ballot == b.ballot && a.step > b.step)

#define setVote(to, b, s, v, n) to.ballot = b; to.step = s; to.value = v; to.next = n
#define copyVote(to, from) setVote(to, from.ballot, from.step, from.value, from.next)
#define clearVote(to) setVote(to, 0, 0, 0, 0)

/* A prepare or a confirm has only the ballot of its vote. */
mtype = { prepare, accept, confirm }
typedef Request { mtype phase; byte group; Vote vote }

#define clearRequest(r) r.phase = 0; r.group = 0; clearVote(r.vote)

/* ---- A host: answerVote in voting.ts ---- */

typedef Copy { byte group; byte promised; Vote vote }
Copy copy[HOSTS]

#ifdef WIPED_KEEPS_SEAT
#define HAS_SEAT(h, seats) (HOSTS_OF(seats) & BIT(h))
#else
#define HAS_SEAT(h, seats) (seats & SEATS_NOW(BIT(h)))
#endif

#ifdef ANSWER_OLDER_GROUP
#define KNOWS_NEWER(h, r) false
#else
#define KNOWS_NEWER(h, r) (copy[h].group > r.group)
#endif

#ifdef PROMISE_TWICE
#define MAY_PROMISE(h, r) (r.vote.ballot >= copy[h].promised)
#else
#define MAY_PROMISE(h, r) (r.vote.ballot > copy[h].promised)
#endif

#if defined(ACCEPT_BELOW_PROMISE)
#define MAY_ACCEPT(h, r) (!IS_LATER(copy[h].vote, r.vote))
#elif defined(ACCEPT_EARLIER_STEP)
#define MAY_ACCEPT(h, r) (r.vote.ballot >= copy[h].promised)
#else
#define MAY_ACCEPT(h, r) (r.vote.ballot >= copy[h].promised && !IS_LATER(copy[h].vote, r.vote))
#endif

#ifdef CONFIRM_UNCHECKED
#define MAY_CONFIRM(h, r) true
#else
#define MAY_CONFIRM(h, r) (r.vote.ballot >= copy[h].promised)
#endif

inline takeGroup(h, number) { copy[h].group = number; copy[h].promised = 0; clearVote(copy[h].vote) }

/* Host h answers the request r, and sets `granted`. */
inline answerVote(h, r) {
  if
  :: KNOWS_NEWER(h, r)
  :: else ->
    if
    :: copy[h].group != r.group -> takeGroup(h, r.group)
    :: else
    fi
    if
    :: groups[r.group].seats == EVERY_MEMBER || HAS_SEAT(h, groups[r.group].seats) ->
      if
      :: r.phase == prepare && MAY_PROMISE(h, r) -> granted = true; copy[h].promised = r.vote.ballot
      :: r.phase == accept && MAY_ACCEPT(h, r) ->
        granted = true; copy[h].promised = r.vote.ballot; copyVote(copy[h].vote, r.vote)
      :: r.phase == confirm && MAY_CONFIRM(h, r) -> granted = true
      :: else
      fi
    :: else
    fi
  fi
}

/* Sets `host` to any one of a set. */
#define pickHost(set) if :: (set) & A -> host = 0 :: (set) & B -> host = 1 :: (set) & C -> host = 2 :: (set) & D -> host = 3 fi
