using System.Reflection;

namespace Custody;

/// <summary>A JSON library, set up to spell values as <see cref="Spelling"/> does. It is used from many threads at once.</summary>
public interface ISerializer
{
    /// <summary>Returns a value as JSON, and throws for one that JSON cannot hold.</summary>
    string Write<T>(T value);

    /// <summary>Returns a new value. It throws for JSON that does not fit, and for a member for which the type has no place.</summary>
    T Read<T>(string json);

    /// <summary>Reports whether two texts differ at most in the order of objects' members.</summary>
    bool Same(string first, string second);

    /// <summary>Returns the JSON names of a type's members, or null if it takes any name.</summary>
    IEnumerable<string>? NamesOf(Type type);

    /// <summary>Returns the JSON name of a member and the serializer of its values, or null if the member is not stored.</summary>
    (string Name, ISerializer Serializer)? PartOf(Type type, MemberInfo member);

    /// <summary>Writes a message of the protocol, whatever the game's settings: properties in camel case, keys as they are, and no nulls.</summary>
    string WriteMessage(object message);

    /// <summary>Reads a message of the protocol. It ignores unknown members, and accepts strings for numbers.</summary>
    T? ReadMessage<T>(string json) where T : class;
}
