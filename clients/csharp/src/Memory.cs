namespace Custody;

/// <summary>A session's present parts. Its lock is never held while the game's code runs, so a read waits for nothing.</summary>
internal sealed class Memory(Parts parts)
{
    private readonly object gate = new();

    /// <summary>Whether someone else has the dictionary, which must then be copied before a change.</summary>
    private bool shared = true;

    /// <summary>All the parts, which never change afterwards.</summary>
    public Parts All
    {
        get
        {
            lock (gate)
            {
                shared = true;
                return parts;
            }
        }
        set
        {
            lock (gate) (parts, shared) = (value, true);
        }
    }

    public string? Get(string name)
    {
        lock (gate) return parts.GetValueOrDefault(name);
    }

    /// <summary>Applies changes, in which null removes a part.</summary>
    public void Change(Changes changes)
    {
        lock (gate)
        {
            if (shared) (parts, shared) = (new(parts), false);
            foreach (var (name, text) in changes)
            {
                if (text is null) parts.Remove(name);
                else parts[name] = text;
            }
        }
    }
}
