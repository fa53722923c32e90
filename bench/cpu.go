package main

import (
	"os"
	"time"

	"github.com/prometheus/procfs"
)

// clockTick is the unit of the times in /proc/PID/stat.
const clockTick = 10 * time.Millisecond

// cpuTime is processor time in this process and in PostgreSQL. Unlike a rate, it hardly depends on what else is running.
type cpuTime struct{ own, database time.Duration }

// cpuTime returns the time used so far, or zero where it cannot be read.
func (l *lab) cpuTime() cpuTime {
	own, errOwn := procStat(os.Getpid())
	database, errDatabase := l.databaseCPU()
	if errOwn != nil || errDatabase != nil {
		return cpuTime{}
	}
	return cpuTime{time.Duration(own.UTime+own.STime) * clockTick, database}
}

// databaseCPU returns the processor time that PostgreSQL's processes have used, those that have ended included.
// It needs Linux. It leaves out the backend that serves the benchmark's own questions.
func (l *lab) databaseCPU() (time.Duration, error) {
	own, err := procStat(int(l.admin.PgConn().PID()))
	if err != nil {
		return 0, err
	}
	for {
		before, err := procStat(own.PPID)
		if err != nil {
			return 0, err
		}
		live, err := familyCPU(own.PPID, own.PID)
		if err != nil {
			return 0, err
		}
		// A backend that ended meanwhile would be counted twice or not at all. Its page faults pass to its parent.
		if after, err := procStat(own.PPID); err != nil || after.CMinFlt == before.CMinFlt {
			return live + time.Duration(after.CUTime+after.CSTime)*clockTick, err
		}
	}
}

func procStat(pid int) (procfs.ProcStat, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return p.Stat()
}

// familyCPU adds up the time of a process and of all its children but one.
func familyCPU(parent, except int) (total time.Duration, err error) {
	all, err := procfs.AllProcs()
	for _, p := range all {
		if stat, gone := p.Stat(); gone != nil || p.PID == except || p.PID != parent && stat.PPID != parent {
			continue
		}
		used, failure := p.Schedstat()
		if failure != nil && p.PID == parent {
			return 0, failure
		}
		total += time.Duration(used.RunningNanoseconds)
	}
	return total, err
}
