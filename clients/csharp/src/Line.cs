namespace Custody;

/// <summary>The calls that wait for a session or have it, in the order in which they were made. Its lock is the session's.</summary>
internal sealed class Line(Callbacks callbacks)
{
    private readonly LinkedList<Place> places = new();

    /// <summary>The caller has the lock.</summary>
    public bool Empty => places.Count == 0;

    /// <summary>Joins at the end, for a transaction. <paramref name="interrupt"/> is called if the session must be given up before the place is left.</summary>
    public Place Join(Action interrupt) => Add(new(this) { Interrupt = interrupt });

    /// <summary>Has an update run in its turn, under the lock and in the game's context, unless its place is left first.</summary>
    public Place Queue(Action update) => Add(new(this) { Update = update });

    /// <summary>Completes when the earlier calls are over, and holds up no later one.</summary>
    public Task Passed() => Add(new(this)).Turn;

    public void Interrupt()
    {
        Place[] all;
        lock (this) all = [.. places];
        foreach (var place in all) place.Interrupt?.Invoke();
    }

    private Place Add(Place place)
    {
        lock (this)
        {
            places.AddLast(place.Node);
            Advance(inContext: false);
            return place;
        }
    }

    /// <summary>Updates that have waited run together. At one for each turn of the game's loop, they would fall ever further behind.</summary>
    private void Advance(bool inContext)
    {
        while (places.First?.Value is { } first)
        {
            var news = first.Called.TrySetResult(true);
            if (first.Interrupt is not null) return;
            if (first.Update is not null && !inContext)
            {
                if (news) callbacks.Post(RunUpdates);
                return;
            }
            places.RemoveFirst();
            first.Update?.Invoke();
        }
    }

    private void RunUpdates()
    {
        lock (this) Advance(inContext: true);
    }

    internal sealed class Place
    {
        private readonly Line line;

        public Place(Line line) => (this.line, Node) = (line, new(this));

        public LinkedListNode<Place> Node { get; }
        public Action? Interrupt { get; set; }
        public Action? Update { get; set; }
        public TaskCompletionSource<bool> Called { get; } = Waits.Signal<bool>();
        public Task Turn => Called.Task;

        public void Leave()
        {
            lock (line)
            {
                if (Node.List is not null) line.places.Remove(Node);
                line.Advance(inContext: false);
            }
        }
    }
}
