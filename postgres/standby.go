package postgres

// hasStandby is true on a server whose commits wait for a standby. It can change with a reload, so each load and each
// heartbeat asks.
const hasStandby = "current_setting('synchronous_standby_names') <> ''"

// noteStandby never forgets a standby: a read from before a failover may still be waiting to be confirmed.
func (s *store) noteStandby(has bool) {
	if has {
		s.standby.Store(true)
	}
}

// replicated assumes that the workers of a sharded store have standbys, since their settings are their own.
func (s *store) replicated() bool { return s.standby.Load() || s.layout.sharded() }
