namespace Custody;

/// <summary>The calls that wait for a session or have it, in the order in which they were made. Its lock is the session's.</summary>
internal sealed class Line
{
    private readonly LinkedList<Place> places = new();

    /// <summary>The caller has the lock.</summary>
    public bool Empty => places.Count == 0;

    /// <summary>Joins at the end. <paramref name="interrupt"/> is called if the session must be given up before the place is left.</summary>
    public Place Join(Action? interrupt = null)
    {
        lock (this)
        {
            var place = new Place(this, interrupt);
            places.AddLast(place.Node);
            places.First!.Value.Called.TrySetResult(true);
            return place;
        }
    }

    public void Interrupt()
    {
        Place[] all;
        lock (this) all = [.. places];
        foreach (var place in all) place.Interrupt?.Invoke();
    }

    internal sealed class Place
    {
        private readonly Line line;

        public Place(Line line, Action? interrupt) => (this.line, Interrupt, Node) = (line, interrupt, new(this));

        public LinkedListNode<Place> Node { get; }
        public Action? Interrupt { get; }
        public TaskCompletionSource<bool> Called { get; } = Waits.Signal<bool>();
        public Task Turn => Called.Task;

        public void Leave()
        {
            lock (line)
            {
                if (Node.List is not null) line.places.Remove(Node);
                line.places.First?.Value.Called.TrySetResult(true);
            }
        }
    }
}
