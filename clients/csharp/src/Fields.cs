namespace Custody;

/// <summary>The top-level members of an old record or letter, for a migration to change. A letter that is no object has the one member <c>value</c>.</summary>
public sealed class Fields
{
    private readonly ISerializer serializer;

    internal Fields(ISerializer serializer, Parts parts) => (this.serializer, Parts) = (serializer, new(parts));

    /// <summary>The names of the members, as they are at this moment.</summary>
    public IReadOnlyList<string> Names => [.. Parts.Keys];

    internal Parts Parts { get; }

    /// <summary>Reports whether there is such a member.</summary>
    public bool Contains(string name) => Parts.ContainsKey(name);

    /// <summary>Returns a copy of a member, or the default if there is none. A change to it counts only after <see cref="Set"/>.</summary>
    public TValue? Get<TValue>(string name) => Parts.TryGetValue(name, out var text) ? serializer.Read<TValue>(text) : default;

    /// <summary>Adds or replaces a member.</summary>
    public void Set<TValue>(string name, TValue value) => Parts[name] = serializer.Write(value);

    /// <summary>Removes a member, if there is one.</summary>
    public void Remove(string name) => Parts.Remove(name);

    /// <summary>Renames a member, if there is one.</summary>
    public void Rename(string from, string to)
    {
        if (Parts.Remove(from, out var text)) Parts[to] = text;
    }
}
